"use strict";
const { theme, specifications } = JSON.parse(document.getElementById("charts").textContent);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A chart is drawn when it first comes near the screen. `ast` makes Vega interpret expressions, not compile them.
async function draw(place) {
  if (place.dataset.state) return;
  place.dataset.state = "drawing";
  const specification = { ...specifications[place.dataset.chart], config: theme };
  try {
    await vegaEmbed(place, specification, { mode: "vega-lite", renderer: "svg", actions: false, ast: true });
    place.dataset.state = "drawn";
  } catch (error) {
    place.dataset.state = "failed";
    place.textContent = `This chart could not be drawn: ${error.message}`;
    throw error;
  }
}
const nearScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { root: document, rootMargin: "300px" },
);
all(".chart").forEach((place) => nearScreen.observe(place));

for (const picker of all(".picker")) {
  const choice = picker.querySelector("select");
  choice.addEventListener("change", () => {
    all(":scope > .pane", picker).forEach((pane, at) => (pane.hidden = at !== choice.selectedIndex));
  });
}

// Buttons, because links to anchors do nothing in MLflow's sandboxed frame.
const stops = all("nav button").map((button) => [button, document.getElementById(button.dataset.section)]);
for (const [button, section] of stops) {
  button.addEventListener("click", () => {
    // Charts that grew later, above the section, would push it out of place.
    const above = all(".chart").filter(
      (place) => place.checkVisibility() && section.compareDocumentPosition(place) & Node.DOCUMENT_POSITION_PRECEDING,
    );
    Promise.all(above.map(draw)).finally(() => {
      // Not scrollIntoView, which would also scroll the page around the frame.
      scrollBy(0, section.getBoundingClientRect().top - parseFloat(getComputedStyle(section).scrollMarginTop));
    });
  });
}
function markPlace() {
  const atEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 2;
  const reached = stops.findLast(([, section]) => atEnd || section.getBoundingClientRect().top < 120);
  stops.forEach((stop) => stop[0].setAttribute("aria-current", stop === reached));
}
addEventListener("scroll", markPlace, { passive: true });
markPlace();

// Paper has nothing to click on, so it gets everything.
let folded = [];
addEventListener("beforeprint", () => {
  folded = all("details:not([open])");
  folded.forEach((fold) => (fold.open = true));
  all(".chart").forEach(draw);
});
addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)));
