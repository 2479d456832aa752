# Prometheus alert rules for goowe's workers. docs/runbook.md says what to do about each.
groups:
  - name: goowe-data
    rules:
      # The worker has already waited for evidence, so these need no `for`. They are taken by model,
      # so that a hand-over between workers does not start a new alert.
      - alert: GooweFieldChanged
        expr: >-
          max by (job, partition, kind, field) (max_over_time(goowe_alert{kind=~"field_missing|field_scale|fields_swapped"}[2m]))
        labels:
          severity: critical
        annotations:
          summary: "Model {{ $labels.partition }}: {{ $labels.kind }} in {{ $labels.field }}"
          description: "A producer has probably changed. `goowe status` shows before and after."
          runbook: "docs/runbook.md#{{ $labels.kind }}"
      - alert: GooweLabelsBroken
        expr: >-
          max by (job, partition, kind)
          (max_over_time(goowe_alert{kind=~"labels_contradict|labels_stopped|labels_unjoined|input_stopped"}[2m]))
        labels:
          severity: critical
        annotations:
          summary: "Model {{ $labels.partition }}: {{ $labels.kind }}"
          description: "The model is learning wrong labels, or none. `goowe status` shows before and after."
          runbook: "docs/runbook.md#{{ $labels.kind }}"
      - alert: GooweNeedsALook
        expr: >-
          max by (job, partition, kind, field)
          (max_over_time(goowe_alert{kind=~"field_new|field_values|scores|class_shares|label_rate|dead_letters|state_not_trimmed"}[2m]))
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.partition }}: {{ $labels.kind }} {{ $labels.field }}"
          description: "`goowe status` shows before and after."
          runbook: "docs/runbook.md#{{ $labels.kind }}"
      - alert: GooweAlertCameAndWent
        expr: >-
          sum by (job, partition, kind) (increase(goowe_alerts_raised_total[15m])) > 0
          unless on (job, partition, kind) max_over_time(goowe_alert[20m])
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.partition }}: {{ $labels.kind }} opened and cleared between two scrapes"
          description: "The model may have learned from the spell. `goowe status` lists the latest cleared alerts."
          runbook: "docs/runbook.md#{{ $labels.kind }}"

  - name: goowe-workers
    rules:
      - alert: GooweNoWorker
        expr: absent(goowe_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No goowe worker answers"
          runbook: "docs/runbook.md#workers"
      - alert: GooweWorkerStalled
        expr: goowe_live == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has stalled"
          runbook: "docs/runbook.md#workers"
      - alert: GooweWorkerWaiting
        expr: goowe_ready == 0 and goowe_live == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} waits for Kafka, the registry, its group or a recovery"
          runbook: "docs/runbook.md#workers"
      - alert: GooweFallingBehind
        expr: goowe_lag_records > 100000 and deriv(goowe_lag_records[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.partition }} is {{ $value | humanize }} records behind, and falling further"
          runbook: "docs/runbook.md#workers"
      - alert: GooweLearningPaused
        expr: max by (job, partition) (goowe_paused) == 1
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.partition }} has been paused for six hours"
          runbook: "docs/runbook.md#stop-the-harm-and-undo-it"
