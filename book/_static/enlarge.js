// A figure that the page has had to shrink opens at its full size, where it can be scrolled.

const enlarged = document.createElement("dialog");
enlarged.className = "enlarged";
enlarged.setAttribute("aria-label", "The figure at its full size");
enlarged.addEventListener("click", () => enlarged.close());
document.body.append(enlarged);

/** @param {HTMLImageElement} image */
function enlarge(image) {
  const [copy, close] = [new Image(), document.createElement("button")];
  Object.assign(copy, { src: image.src, alt: image.alt });
  close.textContent = "Close";
  enlarged.replaceChildren(close, copy);
  enlarged.showModal();
}

for (const image of document.querySelectorAll("article img")) {
  if (!(image instanceof HTMLImageElement) || image.closest("a")) continue;
  const button = document.createElement("button");
  Object.assign(button, { type: "button", className: "enlarge", title: "Enlarge the figure" });
  button.addEventListener("click", () => enlarge(image));
  image.replaceWith(button);
  button.append(image);
}
