// A form with data-call="METHOD /path" is sent to the API, so a page can do just what a program can.
// A refusal is shown inside the form, which keeps everything that was typed.
"use strict";
{
  const CSRF_TOKEN = document.querySelector("meta[name=csrf-token]")?.content;

  const edited = (field) =>
    field.matches("select") ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue;

  // Sending only what was edited leaves alone what a teammate has changed meanwhile.
  function editsAsJson(form) {
    const fields = [...form.elements].filter((field) => field.name && edited(field));
    return JSON.stringify(Object.fromEntries(fields.map((field) => [field.name, field.value || null])));
  }

  function upload(form) {
    const body = new FormData(form);
    const [file] = form.querySelector("input[type=file]").files;
    if (file?.size > Number(form.dataset.maxBytes)) throw new Error(form.dataset.tooLarge);
    if (file) body.set("script", file);
    else if (!form.querySelector("textarea[name=script]").value.trim()) throw new Error("Choose a file or paste a script.");
    return body;
  }

  // Unlike fetch, XMLHttpRequest tells how far an upload has come.
  function send(form, body) {
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      const meter = form.querySelector("progress");
      request.open(...form.dataset.call.split(" "));
      request.responseType = "json";
      request.setRequestHeader("X-CSRF-Token", CSRF_TOKEN);
      if (typeof body === "string") request.setRequestHeader("Content-Type", "application/json");
      if (meter) {
        request.upload.onprogress = ({ loaded, total }) => Object.assign(meter, { hidden: false, value: loaded / total });
        request.onloadend = () => (meter.hidden = true);
      }
      request.onerror = () => reject(new Error("The service does not answer. Nothing here is lost: try again."));
      request.onload = () => {
        const { status, response } = request;
        if (status < 300) resolve(response);
        else reject(new Error(response?.cause ? `${response.cause} ${response.mend}` : `The answer was ${status}.`));
      };
      request.send(body);
    });
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.call) return;
    event.preventDefault();
    if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    const problem = form.querySelector("[data-problem]") ?? document.getElementById("page-problem");
    problem.textContent = "";
    form.ariaBusy = "true";
    try {
      const answer = await send(form, form.dataset.maxBytes ? upload(form) : editsAsJson(form));
      if (form.dataset.then) {
        location.assign(form.dataset.then.replace("{id}", answer?.id));
      } else {
        await refreshPage();
        form.reset();
        const receipt = form.querySelector("[data-receipt]");
        if (receipt) receipt.textContent = receipt.dataset.receipt;
      }
    } catch (error) {
      problem.textContent = error.message;
      problem.scrollIntoView({ block: "nearest" });
    } finally {
      form.ariaBusy = null;
    }
  });

  document.addEventListener("input", (event) => event.target.form?.querySelector("[data-receipt]")?.replaceChildren());
}
