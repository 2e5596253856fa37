"""Sets by name: their records, the catalog of known ones, downloading, preparing, splitting and inspecting."""
