# For `promtool test rules`: a fault in pod p0 of a cluster whose watcher then stops.
rule_files: [../../etc/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tpuslice_hosts{tpu_pod="p0",state="out"}', values: '8+0x30'}
      - {series: 'tpuslice_hosts{tpu_pod="p0",state="free"}', values: '24+0x30'}
      - {series: 'tpuslice_hosts{tpu_pod="p1",state="out"}', values: '1+0x30'}
      - {series: 'tpuslice_hosts{tpu_pod="p1",state="free"}', values: '31+0x30'}
      - {series: tpuslice_watcher_up, values: '1+0x20 0+0x10'}
      - {series: tpuslice_snapshot_timestamp_seconds, values: '0+60x30'}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, tpu_pod) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TpusliceManyHostsOut",tpu_pod="p0"}', value: 1}
          - {labels: '{alertname="TpusliceWatcherDown"}', value: 1}

  # Each case below is quiet at first, and then fires once.
  # The metrics stop being written.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_snapshot_timestamp_seconds', values: '0+60x20 1200+0x20'}
    promql_expr_test:
      - expr: &MetricsStale count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceMetricsStale"})
        eval_time: 20m
        exp_samples: []
      - expr: *MetricsStale
        eval_time: 35m
        exp_samples: [{labels: '{alertname="TpusliceMetricsStale"}', value: 1}]

  # The disk fills.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_watcher_trouble{subject="disk"}', values: '0+0x10 1+0x10'}
      - {series: 'tpuslice_watcher_trouble{subject="brake"}', values: '1+0x20'}
    promql_expr_test:
      - expr: &WatcherTrouble count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceWatcherTrouble"})
        eval_time: 10m
        exp_samples: []
      - expr: *WatcherTrouble
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TpusliceWatcherTrouble"}', value: 1}]

  # The brake goes on.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_watcher_trouble{subject="brake"}', values: '0+0x5 1+0x5'}
    promql_expr_test:
      - expr: &BrakeOn count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceBrakeOn"})
        eval_time: 5m
        exp_samples: []
      - expr: *BrakeOn
        eval_time: 7m
        exp_samples: [{labels: '{alertname="TpusliceBrakeOn"}', value: 1}]

  # A VM is replaced.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_hosts_out{cause="replaced VM"}', values: '0+0x5 1+0x5'}
      - {series: 'tpuslice_hosts_out{cause="chip error"}', values: '1+0x10'}
    promql_expr_test:
      - expr: &VmReplaced count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceVmReplaced"})
        eval_time: 5m
        exp_samples: []
      - expr: *VmReplaced
        eval_time: 7m
        exp_samples: [{labels: '{alertname="TpusliceVmReplaced"}', value: 1}]

  # One form fails, and later many.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_attempts_total{cause="forming"}', values: '0+0x5 1+0x35 2+1x10'}
    promql_expr_test:
      - expr: &FormingFails count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceFormingFails"})
        eval_time: 30m
        exp_samples: []
      - expr: *FormingFails
        eval_time: 50m
        exp_samples: [{labels: '{alertname="TpusliceFormingFails"}', value: 1}]

  # A deform fails.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_deform_failures_total', values: '0+0x10 1+0x5'}
    promql_expr_test:
      - expr: &DeformingFails count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceDeformingFails"})
        eval_time: 10m
        exp_samples: []
      - expr: *DeformingFails
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TpusliceDeformingFails"}', value: 1}]

  # Forms come to take over five minutes.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_form_seconds_bucket{le="60"}', values: '0+1x30 30+0x60'}
      - {series: 'tpuslice_form_seconds_bucket{le="300"}', values: '0+1x30 30+0x60'}
      - {series: 'tpuslice_form_seconds_bucket{le="+Inf"}', values: '0+1x90'}
    promql_expr_test:
      - expr: &FormingSlow count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceFormingSlow"})
        eval_time: 30m
        exp_samples: []
      - expr: *FormingSlow
        eval_time: 90m
        exp_samples: [{labels: '{alertname="TpusliceFormingSlow"}', value: 1}]

  # A job does not restart.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_jobs{state="recovering"}', values: '1+0x20'}
    promql_expr_test:
      - expr: &RecoveryStuck count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceRecoveryStuck"})
        eval_time: 10m
        exp_samples: []
      - expr: *RecoveryStuck
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TpusliceRecoveryStuck"}', value: 1}]

  # Goodput falls for hours.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_goodput_ratio', values: '0.95+0x120 0.5+0x120'}
    promql_expr_test:
      - expr: &GoodputLow count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceGoodputLow"})
        eval_time: 120m
        exp_samples: []
      - expr: *GoodputLow
        eval_time: 240m
        exp_samples: [{labels: '{alertname="TpusliceGoodputLow"}', value: 1}]

  # A tenth of the pod is idle while jobs wait, and then most of it.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_chips{tpu_pod="p0"}', values: '1000+0x50'}
      - {series: 'tpuslice_chips_idle_jobs_wait{tpu_pod="p0"}', values: '100+0x30 940+0x20'}
    promql_expr_test:
      - expr: &ChipsIdleWhileJobsWait count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceChipsIdleWhileJobsWait"})
        eval_time: 30m
        exp_samples: []
      - expr: *ChipsIdleWhileJobsWait
        eval_time: 50m
        exp_samples: [{labels: '{alertname="TpusliceChipsIdleWhileJobsWait"}', value: 1}]

  # Small jobs split the cubes, which matters only once a large job waits.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_cubes{tpu_pod="p0"}', values: '10+0x150'}
      - {series: 'tpuslice_cubes_whole{tpu_pod="p0"}', values: '2+0x150'}
      - {series: 'tpuslice_queue_longest_wait_seconds{size="sub-cube"}', values: '60+60x150'}
      - {series: 'tpuslice_queue_longest_wait_seconds{size="cube"}', values: '0+0x80 60+60x70'}
      - {series: 'tpuslice_queue_longest_wait_seconds{size="cubes"}', values: '0+0x80 60+60x70'}
    promql_expr_test:
      - expr: &FewWholeCubes count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceFewWholeCubes"})
        eval_time: 80m
        exp_samples: []
      - expr: *FewWholeCubes
        eval_time: 150m
        exp_samples: [{labels: '{alertname="TpusliceFewWholeCubes"}', value: 1}]

  # A job stays held.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_jobs_held_after_start', values: '1+0x20'}
    promql_expr_test:
      - expr: &JobsHeld count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceJobsHeld"})
        eval_time: 10m
        exp_samples: []
      - expr: *JobsHeld
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TpusliceJobsHeld"}', value: 1}]

  # A host has its third fault. Spot's do not count.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_host_faults{host="a",cause="chip error"}', values: '2+0x10'}
      - {series: 'tpuslice_host_faults{host="a",cause="host check"}', values: '_x6 1+0x4'}
      - {series: 'tpuslice_host_faults{host="b",cause="Spot preemption"}', values: '9+0x10'}
    promql_expr_test:
      - expr: &HostKeepsFailing count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceHostKeepsFailing"})
        eval_time: 5m
        exp_samples: []
      - expr: *HostKeepsFailing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TpusliceHostKeepsFailing"}', value: 1}]

  # Slurm lacks a host for over an hour.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_hosts_drifted{cause="unknown to Slurm"}', values: '1+0x70'}
      - {series: 'tpuslice_hosts_drifted{cause="foreign slice"}', values: '0+0x70'}
    promql_expr_test:
      - expr: &Drift count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceDrift"})
        eval_time: 50m
        exp_samples: []
      - expr: *Drift
        eval_time: 70m
        exp_samples: [{labels: '{alertname="TpusliceDrift"}', value: 1}]

  # A pod's end comes within a week. Another has none.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_pod_end_timestamp_seconds{tpu_pod="p0"}', values: '605400+0x20'}
      - {series: 'tpuslice_pod_end_timestamp_seconds{tpu_pod="p1"}', values: '0+0x20'}
    promql_expr_test:
      - expr: &PodEnds count by (alertname) (ALERTS{alertstate="firing",alertname="TpuslicePodEnds"})
        eval_time: 5m
        exp_samples: []
      - expr: *PodEnds
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TpuslicePodEnds"}', value: 1}]

  # The fabric stops answering.
  - interval: 1m
    input_series:
      - {series: 'tpuslice_watcher_stalest_seconds', values: '5+60x20'}
      - {series: 'tpuslice_watcher_up', values: '1+0x20'}
    promql_expr_test:
      - expr: &FabricSilent count by (alertname) (ALERTS{alertstate="firing",alertname="TpusliceFabricSilent"})
        eval_time: 9m
        exp_samples: []
      - expr: *FabricSilent
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TpusliceFabricSilent"}', value: 1}]
