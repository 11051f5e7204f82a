// A plain link would load the whole app again. Streamlit follows the browser's history, so a step there is enough.
document.addEventListener("click", (event) => {
  const link = event.target.closest(".tp a[href]");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.pathname !== location.pathname || link.hasAttribute("data-top")) {
    document.querySelector("[data-testid=stMain]")?.scrollTo(0, 0);
  }
  history.pushState(null, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
});
