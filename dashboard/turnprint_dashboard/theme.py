"""Colours, in light and dark. assets/style.css styles what the pages write as HTML."""

from pathlib import Path

ASSETS = Path(__file__).with_name("assets")

# Figures use one set of colours that reads on both backgrounds.
INDIGO, TEAL, AMBER, RED, VIOLET, GREY = "#6872e5", "#14a394", "#dd8f0b", "#e5484d", "#b066dd", "#8b93a5"
SERIES = [INDIGO, TEAL, VIOLET, "#3a9fdb", "#a3933a", "#d86aa5", GREY]
SEVERITY_COLOURS = {"critical": RED, "warning": AMBER, "info": GREY}
SEVERITY_SYMBOLS = {"critical": "diamond", "warning": "triangle-up", "info": "circle"}

THEME = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "8px",
    "theme.showWidgetBorder": True,
    "theme.chartCategoricalColors": SERIES,
    "theme.light.primaryColor": "#4f57d2",
    "theme.light.backgroundColor": "#f7f8fa",
    "theme.light.secondaryBackgroundColor": "#ffffff",
    "theme.light.textColor": "#1b2030",
    "theme.light.borderColor": "#dfe2ea",
    "theme.dark.primaryColor": "#7c85f0",
    "theme.dark.backgroundColor": "#0f1118",
    "theme.dark.secondaryBackgroundColor": "#171a24",
    "theme.dark.textColor": "#e4e7ef",
    "theme.dark.borderColor": "#2a2f3f",
}
