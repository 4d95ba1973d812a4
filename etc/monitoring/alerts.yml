# Prometheus alerts on the output of `tpuslice metrics`. Add this file to rule_files.
groups:
  - name: tpuslice
    rules:
      - alert: TpusliceMetricsStale
        expr: time() - tpuslice_snapshot_timestamp_seconds > 300 or absent(tpuslice_snapshot_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: tpuslice metrics has not run, or cannot reach slurmctld. Run tpuslice check.

      - alert: TpusliceWatcherDown
        expr: tpuslice_watcher_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The watcher is not running, so broken slices go unnoticed. Start tpuslice-watch.

      - alert: TpusliceWatcherTrouble
        expr: tpuslice_watcher_trouble{subject!="brake"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The watcher has trouble with the {{ $labels.subject }}. Run tpuslice check.

      - alert: TpusliceBrakeOn
        expr: tpuslice_watcher_trouble{subject="brake"} == 1
        labels: {severity: critical}
        annotations:
          summary: The fabric reports more faults than MaxAutoDrain, and the watcher acts on none. Run tpuslice check.

      - alert: TpusliceVmReplaced
        expr: tpuslice_hosts_out{cause="replaced VM"} > 0
        labels: {severity: warning}
        annotations:
          summary: A host of pod {{ $labels.tpu_pod }} has another VM now. Run tpuslice discover.

      - alert: TpusliceFormingFails
        expr: increase(tpuslice_attempts_total{cause="forming"}[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: Slices keep failing to form. See tpuslice events --kind interrupt.

      - alert: TpusliceDeformingFails
        expr: increase(tpuslice_deform_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A slice could not be deformed. See tpuslice events --kind note.

      - alert: TpusliceFormingSlow
        expr: histogram_quantile(0.9, rate(tpuslice_form_seconds_bucket[1h])) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One job in ten waits {{ $value | humanizeDuration }} for its slices to form.

      - alert: TpusliceRecoveryStuck
        expr: tpuslice_jobs{state="recovering"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs have been waiting to restart after a fault. Ask tpuslice why.

      - alert: TpusliceManyHostsOut
        expr: sum without (state) (tpuslice_hosts{state="out"}) / sum without (state) (tpuslice_hosts) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of pod {{ $labels.tpu_pod }} is out of service. See tpuslice map.'

      - alert: TpusliceGoodputLow
        expr: avg_over_time(tpuslice_goodput_ratio[6h]) < 0.9
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Started jobs ran on only {{ $value | humanizePercentage }} of the chips they asked for.

      - alert: TpusliceChipsIdleWhileJobsWait
        expr: tpuslice_chips_idle_jobs_wait / tpuslice_chips > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of pod {{ $labels.tpu_pod }} is idle while jobs wait. Run tpuslice why.'

      - alert: TpusliceFewWholeCubes
        expr: tpuslice_cubes_whole / tpuslice_cubes < 0.5 and on (instance) tpuslice_queue_longest_wait_seconds{size!="sub-cube"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the cubes of pod {{ $labels.tpu_pod }} are whole, and large jobs wait. Run tpuslice why.

      - alert: TpusliceJobsHeld
        expr: tpuslice_jobs_held_after_start > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs that had started are held until someone releases them. See tpuslice events --kind hold.

      - alert: TpusliceHostKeepsFailing
        expr: sum without (cause) (tpuslice_host_faults{cause!="Spot preemption"}) >= 3
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.host }} has had {{ $value }} faults in a week. See tpuslice history {{ $labels.host }}.'

      - alert: TpusliceDrift
        expr: tpuslice_hosts_drifted{cause!="replaced VM"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'Hosts of pod {{ $labels.tpu_pod }} are not as the inventory says: {{ $labels.cause }}. Run tpuslice check.'

      - alert: TpuslicePodEnds
        expr: (tpuslice_pod_end_timestamp_seconds > 0) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.tpu_pod }}, or a cube of it, reaches its EndTime in {{ $value | humanizeDuration }}.

      - alert: TpusliceFabricSilent
        expr: tpuslice_watcher_stalest_seconds > 600 and tpuslice_watcher_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The fabric has not answered for a cube in {{ $value | humanizeDuration }}, so its faults go unnoticed. Run tpuslice check.
