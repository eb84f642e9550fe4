import { message } from "./message.js";

// A hot update keeps this, and a reload makes it anew.
const load = Math.random();

function show(text) {
  document.body.textContent = text;
  void fetch(`/shown?${new URLSearchParams({ text: document.body.innerText, load })}`);
}

show(message);
import.meta.hot.accept("./message.js", (module) => show(module.message));
