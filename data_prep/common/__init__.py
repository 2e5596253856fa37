"""What any program needs: locations, reading, whole-or-nothing output, limits, progress and tallies."""
