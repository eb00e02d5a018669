load_from:
  - python_module:
      module_name: agency_assets.definitions
      # Dagster keeps each home's runs, and which sensors and schedules are on, under this name.
      location_name: agency_assets.definitions
