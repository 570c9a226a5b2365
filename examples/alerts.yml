# Prometheus alert rules for the output of `gresgate metrics`. List this file under rule_files.
groups:
  - name: gresgate
    rules:
      - alert: GresgateGpuMissing
        expr: gresgate_gpus_configured - gresgate_gpus_detected > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.node }} lacks {{ $value }} of its {{ $labels.type }} GPUs"
          description: "Slurm still offers them. `gresgate audit` names the cards and the jobs."

      - alert: GresgatePolicyStale
        expr: gresgate_policy_stale == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "slurmctld refused gresgate.toml, and an older policy is in force"
          description: "`gresgate check` shows the error."

      - alert: GresgateSilent
        expr: time() - gresgate_status_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "gresgate's figures are old"
          description: "slurmctld, the plugin or the job that runs `gresgate metrics` has stopped. Try `gresgate diag`."

      - alert: GresgateRecordsDropped
        expr: increase(gresgate_records_dropped_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Decisions are missing from decisions.jsonl"
          description: "The log's disk is full or slow. Jobs are still decided."
