// A cell's data-from and data-holds are sets of input cells, written as hexadecimal bit masks.
const INVITATION = "Point at an element, or tab to it, to see where it came from.";

const mask = (cell) => BigInt("0x" + (cell.dataset.from ?? cell.dataset.holds));

function outline(cell, isLit) {
  const border = [...cell.querySelectorAll("rect")].at(-1);
  border.style.stroke = isLit ? "#1c2128" : "#8b949e";
  border.style.strokeWidth = isLit ? "2.5" : "1";
  cell.toggleAttribute("data-lit", isLit);
}

function render({ model, el }) {
  const parsed = new DOMParser().parseFromString(model.get("svg"), "image/svg+xml");
  const svg = document.importNode(parsed.documentElement, true);
  svg.style.cssText = "max-width:100%;height:auto;display:block";
  const readout = document.createElement("div");
  readout.className = "tdlearn-readout";
  readout.style.cssText = "min-height:1.5em;padding:4px 0;color:var(--jp-ui-font-color1)";
  readout.setAttribute("aria-live", "polite");
  readout.textContent = INVITATION;
  const cells = [...svg.querySelectorAll("[data-from], [data-holds]")];

  function light(chosen) {
    const sources = chosen ? mask(chosen) : 0n;
    for (const cell of cells) {
      // An element of a step is on the way if it was made from nothing but these sources.
      const own = mask(cell);
      const isSource = "holds" in cell.dataset && (own & sources) !== 0n;
      const isOnTheWay = "from" in cell.dataset && own !== 0n && (own & sources) === own;
      const isLit = cell === chosen || isSource;
      outline(cell, isLit);
      cell.style.opacity = !chosen || isLit || isOnTheWay ? "" : "0.35";
    }
    readout.textContent = chosen ? chosen.getAttribute("aria-label") : INVITATION;
  }

  const follow = (event) => light(event.target.closest("[data-from]"));
  svg.addEventListener("pointerover", follow);
  svg.addEventListener("focusin", follow);
  svg.addEventListener("pointerleave", () => light(null));
  svg.addEventListener("focusout", () => light(null));
  light(null);
  el.append(svg, readout);
}

export default { render };
