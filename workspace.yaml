load_from:
  - python_module:
      module_name: agency_assets.definitions
      location_name: agency
