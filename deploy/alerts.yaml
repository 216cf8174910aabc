# Example Prometheus rules. They expect one scrape job for each fleet, with a name that starts with "axsync".
groups:
  - name: axsync
    rules:
      - alert: AxsyncHasNoLeader
        expr: max by (job) (up{job=~"axsync.*"}) unless on (job) axsync_leader == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica applies commits, apart from their revocations.
      - alert: AxsyncTargetUnreadable
        expr: max by (job) (axsync_target_readable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica can read Substrate and the state store.
      - alert: AxsyncOutage
        expr: max by (job, duty) (axsync_outage_since_timestamp_seconds) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The loop cannot do "{{ $labels.duty }}"; its log and its page have the cause.'
      - alert: AxsyncKeepsFailing
        expr: sum by (job, stage) (increase(axsync_stage_failures_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: 'The loop keeps failing at "{{ $labels.stage }}"; its log has the cause.'
      - alert: AxsyncBehind
        expr: max by (job) (axsync_sync_lag_seconds) > 900 unless on (job) axsync_changes_held == 1
        labels: {severity: warning}
        annotations:
          summary: The fleet has been behind Git for {{ $value | humanizeDuration }}.
      - alert: AxsyncRevisionInvalid
        expr: max by (job) (axsync_revision_invalid) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The latest commit is not valid, and only its revocations are applied.
      - alert: AxsyncChangesHeld
        expr: max by (job) (axsync_changes_held{reason="any"}) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: A rule, a guard or a freeze has deferred changes for four hours.
      - alert: AxsyncDrift
        expr: max by (job) (axsync_drifted_objects) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects changed outside Git and are not healed."
      - alert: AxsyncDriftHealed
        expr: sum by (job) (increase(axsync_changes_total{cause="drift"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Something changed tasks outside Git; `axsync history` says what was put back.
      - alert: AxsyncSlowRevocation
        expr: histogram_quantile(0.9, sum by (job, le) (rate(axsync_egress_propagation_seconds_bucket[1h]))) > 30
        labels: {severity: warning}
        annotations:
          summary: Revocations take more than 30 s to write.
      - alert: AxsyncChangesFail
        expr: sum by (job, cause) (increase(axsync_errors_total{cause!="invalid_revision"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Changes keep failing, with the cause "{{ $labels.cause }}".'
