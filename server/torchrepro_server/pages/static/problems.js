// Says what is wrong with a form, in the words of its labels.
"use strict";

// `answer` is the API's JSON, where there was one.
class Refusal extends Error {
  constructor(status, answer) {
    super(answer?.cause ? `${answer.cause}${answer.cause.endsWith("\n") ? "" : " "}${answer.mend}` : `The answer was ${status}.`);
    Object.assign(this, { status, answer });
  }
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const problemOf = (form) => form.querySelector("[data-problem]") ?? document.getElementById("page-problem");

function signInAgain(rest) {
  const link = element("a", { href: "/signin", target: "_blank", textContent: "Sign in in a new tab" });
  return ["You are signed out. ", link, rest];
}

function clearProblem(form) {
  problemOf(form).replaceChildren();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
}

{
  const labelOf = (field) => field.getAttribute("aria-label") ?? field.labels[0].firstChild.textContent.trim();
  const fieldOf = (form, name) => [...form.querySelectorAll(FIELDS)].find((field) => field.name === name);

  function pointTo(field) {
    const folded = field.closest("details");
    if (folded) folded.open = true;
    field.setAttribute("aria-invalid", "true");
    return labelOf(field);
  }

  function conflict(form, bug) {
    const theirs = bug.conflicts.flatMap((name) => [
      element("strong", { textContent: `${pointTo(fieldOf(form, name))}, as saved now:` }),
      element("span", { className: "theirs", textContent: bug[name] || "(empty)" }),
    ]);
    return [
      "Someone else changed this while you were editing. Nothing was saved, and your text is still here.\n",
      ...theirs,
      "Save again to replace that, or discard your changes.",
    ];
  }

  function explanation(form, { status, answer, message }) {
    if (status === 401) return signInAgain(", and then try again. Nothing here is lost.");
    if (answer?.conflicts) return conflict(form, answer);
    const refused = Object.entries(answer?.fields ?? {}).filter(([name]) => fieldOf(form, name));
    if (refused.length) return [refused.map(([name, why]) => `${pointTo(fieldOf(form, name))}: ${why}.`).join("\n")];
    const labelled = message.replace(/(?<=\b[Tt]he (?:option )?)\w+(?= entry)|(?<=\b[Tt]he option )\w+/g, (name) =>
      fieldOf(form, name) ? `“${pointTo(fieldOf(form, name))}”` : name,
    );
    return labelled.split(/`([^`\n]+)`/).map((text, index) => (index % 2 ? element("code", { textContent: text }) : text));
  }

  window.showProblem = (form, error) => {
    problemOf(form).replaceChildren(...explanation(form, error));
    problemOf(form).scrollIntoView({ block: "nearest" });
  };

  // A browser says nothing of a field that it cannot show, such as one under a closed summary.
  document.addEventListener(
    "invalid",
    ({ target: { form } }) => {
      clearProblem(form);
      const why = (field) => (field.validity.patternMismatch ? field.title : field.validationMessage);
      const lines = [...form.querySelectorAll(":invalid")].map((field) => `${pointTo(field)}: ${why(field)}`);
      problemOf(form).textContent = lines.join("\n");
    },
    true,
  );
}
