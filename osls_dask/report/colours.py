"""The colours that the tables and the plots share. Red is kept for the unknown share."""

KNOWN_COLOUR = "#4878a8"
SOURCE_COLOUR = "#d9a520"  # of the marks that show the source's own mix
UNKNOWN_COLOUR = "#d62728"
# In the plane, classes have cool colours and the unknown's clusters warm ones.
DOT_COLOURS = ("#4878a8", "#5a9e6f", "#8272b2", "#3fb0b0", "#8d9aa5", "#7db4e6", "#9bbf5a", "#2f4f7f", "#2e6e5e")
CLUSTER_COLOURS = (UNKNOWN_COLOUR, "#e07000", "#c2188f", "#8c4a1e", "#b08900", "#f0607a")
OUTLIERS_COLOUR = "#5c1010"
