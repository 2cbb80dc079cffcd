// A widget's view lives in the page's address, so that reloading, Back and a shared link restore it.

function writeAddress(widget, view) {
  const query = new URLSearchParams(view).toString().replaceAll("%2C", ",");
  history.replaceState(null, "", `?${query}#${widget.id}`);
}

// Calls `restore` with the address's parameters, now and whenever Back or Forward changes them.
function followAddress(restore) {
  const read = () => restore(Object.fromEntries(new URLSearchParams(location.search)));
  addEventListener("popstate", read);
  read();
}
