"""One spelling for what is stored and for what is asked, so that neither database's idea of case matters."""

import unicodedata

from torchrepro_minify.draft.text import visible


def words(text: str) -> list[str]:
    """The distinct words of a text as a page shows it, which is without its backticks. Case and accents are dropped."""
    # Through the upper case, so that both of Turkish's i's meet their capitals.
    folded = unicodedata.normalize("NFKD", visible(text)).upper().casefold().replace("`", "")
    if not folded.isascii():
        folded = "".join(letter for letter in folded if not unicodedata.combining(letter))
    return list(dict.fromkeys(folded.split()))


def searchable(*texts: str | None) -> str:
    """A search looks for each word alone, so their order and their repeats need not be kept."""
    return " ".join(words(" ".join(filter(None, texts))))
