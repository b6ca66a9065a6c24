// Shows one takeover page at a time, and all of them for printing. It is inlined into index.html.
const selector = document.getElementById("takeover");
const pages = document.getElementById("sheets").content;

function showPage(indexOffset) {
  selector.selectedIndex = (selector.selectedIndex + indexOffset + selector.length) % selector.length;
  document.getElementById("sheet").replaceChildren(pages.children[selector.selectedIndex].cloneNode(true));
}

function printAllPages() {
  document.getElementById("all-sheets").replaceChildren(pages.cloneNode(true));
  document.body.classList.add("printing-sheets");
  window.print();
}

selector.addEventListener("change", () => showPage(0));
document.getElementById("previous").addEventListener("click", () => showPage(-1));
document.getElementById("next").addEventListener("click", () => showPage(1));
document.getElementById("print").addEventListener("click", printAllPages);
window.addEventListener("afterprint", () => document.body.classList.remove("printing-sheets"));
showPage(0);
