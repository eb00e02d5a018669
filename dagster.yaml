telemetry:
  enabled: false
nux:
  enabled: false
# Only backfills are queued, so that no exit waits behind one.
run_coordinator:
  module: agency_assets.pipeline.run_queue
  class: BackfillQueue
sensors:
  use_threads: true
  num_workers: 12
retention:
  sensor:
    purge_after_days:
      skipped: 1
