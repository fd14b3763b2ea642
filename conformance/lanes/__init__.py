"""One module for each lane of the differential."""
