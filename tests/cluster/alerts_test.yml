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
