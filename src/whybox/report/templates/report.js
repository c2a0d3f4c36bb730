"use strict";
const { theme, specifications } = JSON.parse(document.getElementById("charts").textContent);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const NARROW = 500; // pixels; in less room a chart takes its "narrow" settings and a narrower plot
const MIN_PLOT = 90, MIN_SCALE = 0.92; // a chart that is still too wide scrolls, so that its text stays readable
const room = () => Math.min(document.getElementById("summary").clientWidth, 560);

// A copy with the "narrow" settings applied or dropped, and each plot less wide by so many pixels.
function adapted(part, isNarrow, cut) {
  if (Array.isArray(part)) return part.map((item) => adapted(item, isNarrow, cut));
  if (part === null || typeof part !== "object") return part;
  const { narrow, data, ...rest } = part;
  const share = cut / (part.concat ? part.columns : 1);
  const copy = Object.fromEntries(Object.entries(rest).map(([key, item]) => [key, adapted(item, isNarrow, share)]));
  if (typeof copy.width === "number") copy.width = Math.max(copy.width - cut, Math.min(copy.width, MIN_PLOT));
  return { ...copy, ...(data && { data }), ...(isNarrow && narrow) };
}

// `ast` makes Vega interpret expressions, not compile them.
async function embed(place, cut) {
  const specification = { ...adapted(specifications[place.dataset.chart], room() < NARROW, cut), config: theme };
  await vegaEmbed(place, specification, { mode: "vega-lite", renderer: "svg", actions: false, ast: true });
  return place.querySelector("svg").width.baseVal.value;
}

function addWholeTexts(place) {
  for (const label of all("text", place)) {
    if (!label.textContent.includes("…")) continue;
    const { datum, text, mark } = label.__data__;
    const title = document.createElementNS(label.namespaceURI, "title");
    title.textContent = mark.role.endsWith("-label") ? datum.value : text;
    if (title.textContent !== label.textContent) label.append(title);
  }
}

// A chart is drawn when it first comes near the screen.
async function draw(place) {
  if (place.dataset.state) return;
  place.dataset.state = "drawing";
  try {
    let width = await embed(place, 0);
    if (room() < NARROW && width > room() && !specifications[place.dataset.chart].usermeta?.rigid) {
      width = await embed(place, width - room());
    }
    place.querySelector("svg").style.minWidth = `${MIN_SCALE * width}px`;
    place.classList.toggle("scrolls", MIN_SCALE * width > room());
    addWholeTexts(place);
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

let drawnFor = room();
addEventListener("resize", () => {
  if (room() === drawnFor || Math.min(room(), drawnFor) >= NARROW) return;
  drawnFor = room();
  for (const place of all('.chart[data-state="drawn"]')) {
    delete place.dataset.state;
    nearScreen.unobserve(place);
    nearScreen.observe(place);
  }
});

for (const picker of all(".picker")) {
  const [choice, search, count] = ["select", "input", "output"].map((tag) => picker.querySelector(`.choice ${tag}`));
  const options = [...choice.options];
  const show = () => all(":scope > .pane", picker).forEach((pane, at) => (pane.hidden = options[at] !== choice.selectedOptions[0]));
  choice.addEventListener("change", show);
  search?.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    const found = options.filter((option) => option.text.toLowerCase().includes(wanted));
    count.value = wanted && `${found.length} of ${options.length}`;
    if (!found.length) return;
    const exact = found.find((option) => option.text.toLowerCase() === wanted);
    const best = wanted ? (exact ?? found[0]) : choice.selectedOptions[0];
    choice.replaceChildren(...found); // Safari cannot hide an option
    best.selected = true;
    show();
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
