// Lead to the requested page: at once if this browser has signed in, and otherwise after the form is submitted.
const basePath = localStorage.getItem("art-home");
const parameters = new URLSearchParams(location.search);
const hasWrongKey = location.pathname === "/enter" || parameters.has("key");
const requestedPage = hasWrongKey ? (parameters.get("next") ?? "") : location.pathname.split("/").pop() + location.search;
if (!hasWrongKey && basePath && !location.pathname.startsWith(basePath)) {
  location.replace(basePath + requestedPage + location.hash);
}
addEventListener("DOMContentLoaded", () => {
  document.forms[0].action = `/enter?${new URLSearchParams({ next: requestedPage })}${location.hash}`;
});
