// Keeps a page current while <main> has data-refresh (seconds), by fetching it again and patching what changed.
// Polling holds no connection open, so any number of tabs can watch jobs within a browser's limit of six.
"use strict";
{
  const main = document.querySelector("main");
  const connection = document.getElementById("connection");
  const BROWSERS_OWN = "#connection, [data-keep], [data-copy], [data-problem], [data-receipt]";
  const RETRY_SECONDS = 3;
  const SETTLE_MS = 800;
  const served = new WeakMap();

  const sameKind = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;

  // Patching in place keeps focus, selection, scroll positions and whatever the user has opened or typed.
  function patch(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.matches(BROWSERS_OWN) || served.get(old) === fresh.outerHTML) return;
    if (old.matches(FIELDS)) return patchField(old, fresh);
    // What a field should show depends on what is typed in it too.
    if (!old.querySelector("[data-version]")) served.set(old, fresh.outerHTML);
    patchElement(old, fresh);
  }

  function patchField(old, fresh) {
    const typed = isEdited(old) ? old.value : null;
    // It keeps the version that it was typed over, so that saving it tells of the other change.
    if (typed !== null && servedValue(old) !== servedValue(fresh)) return;
    patchElement(old, fresh);
    const wanted = typed ?? servedValue(old);
    if (old.value !== wanted) old.value = wanted;
  }

  function patchElement(old, fresh) {
    for (const { name } of [...old.attributes]) {
      if (!["open", "aria-busy", "aria-invalid"].includes(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const following = old.matches(".follow") && old.scrollHeight - old.scrollTop - old.clientHeight < 30;
    patchChildren(old, fresh);
    if (following) old.scrollTop = old.scrollHeight;
  }

  function patchChildren(old, fresh) {
    let next = old.firstChild;
    for (const wanted of [...fresh.childNodes]) {
      let match = next;
      // An element with an id is looked for further on, and only another one with an id may displace it.
      while (wanted.id && match && !sameKind(match, wanted)) match = match.nextSibling;
      if (match && sameKind(match, wanted)) {
        while (next !== match) next = removed(next);
        patch(match, wanted);
        next = match.nextSibling;
      } else {
        old.insertBefore(wanted, next);
        holdBack(wanted);
      }
    }
    while (next) next = removed(next);
  }

  // A button that has just appeared must not take a click that was meant for the one before it.
  function holdBack(node) {
    for (const button of node.querySelectorAll?.("form[data-call] button") ?? []) {
      button.disabled = true;
      setTimeout(() => (button.disabled = false), SETTLE_MS);
    }
  }

  function removed(node) {
    const after = node.nextSibling;
    if (!unsavedIn(node).length) node.remove();
    return after;
  }

  let latest = 0;
  let timer;

  async function refresh() {
    const turn = ++latest;
    const response = await fetch(location.href, { cache: "no-store", headers: { Accept: "text/html" } });
    if (response.status >= 500) throw new Error(response.statusText);
    if (!response.ok || response.redirected) {
      if (!editsIn(main).length) return location.reload();
      throw new Refusal(response.redirected ? 401 : response.status);
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== latest) return;
    if (document.title !== page.title) document.getElementById("announcer").textContent = page.title;
    document.title = page.title;
    patch(main, page.querySelector("main"));
  }

  function schedule(seconds = main.dataset.refresh) {
    clearTimeout(timer);
    if (seconds) timer = setTimeout(refreshPage, 1000 * (document.hidden ? 30 : seconds));
  }

  function whyNot({ status }) {
    if (status === 401) return signInAgain(". This page will catch up, and keeps what you typed.");
    if (status) return ["What this page shows has been deleted. Copy what you typed before you leave."];
    return ["The service does not answer. This page will catch up when it is back."];
  }

  window.refreshPage = async () => {
    try {
      await refresh();
      connection.replaceChildren();
      schedule();
    } catch (error) {
      const notice = element("p");
      notice.append(...whyNot(error));
      if (notice.textContent !== connection.textContent) connection.replaceChildren(...notice.childNodes);
      schedule(RETRY_SECONDS);
    }
  };

  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && main.dataset.refresh) refreshPage();
  });
  for (const log of document.querySelectorAll(".follow")) log.scrollTop = log.scrollHeight;
  schedule();
}
