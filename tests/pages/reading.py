"""Reads a page without a browser."""

from html.parser import HTMLParser


class Document(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.elements = "", []
        self.feed(source)
        self.words = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


def visit(api, path, status=200):
    response = api.client.get(path, headers={"Accept": "text/html"})
    assert response.status_code == status, response.text
    assert "default-src 'none'; script-src 'self'; style-src 'self'" in response.headers["content-security-policy"]
    assert "\x1b" not in response.text
    document = Document(response.text)
    assert len(document.values("id")) == len(set(document.values("id")))
    return document
