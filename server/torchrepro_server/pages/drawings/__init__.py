"""The geometry of the pages' SVG. Templates write the markup, so labels are escaped like any other text."""
