const box = document.querySelector("#search input");
document.querySelector("#search").hidden = false;
box.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  let found = 0;
  for (const listing of document.querySelectorAll(".listing")) {
    const before = found;
    for (const row of listing.querySelectorAll("tbody tr")) {
      const text = Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
      found += !row.hidden;
    }
    listing.hidden = found === before;
  }
  document.body.classList.toggle("searching", words.length > 0);
  document.querySelector("#search output").value = words.length ? `${found} of the listed rows` : "";
});
