for (const container of document.querySelectorAll("[data-figure]")) {
  drawAllFrames(container, JSON.parse(container.nextElementSibling.textContent));
}
