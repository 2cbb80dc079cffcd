// On a phone, the theme leaves its drawers open after a link to the same page is followed.
document.addEventListener("click", ({ target }) => {
  target.closest("dialog[id$='sidebar-modal'] a[href^='#']")?.closest("dialog").close();
});
