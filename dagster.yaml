telemetry:
  enabled: false
nux:
  enabled: false
# No queue, in which an exit could wait behind a backfill.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator
sensors:
  use_threads: true
  num_workers: 12
retention:
  sensor:
    purge_after_days:
      skipped: 1
