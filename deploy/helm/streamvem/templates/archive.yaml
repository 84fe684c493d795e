{{- define "streamvem.archiveSpec" -}}
{{- $archive := .Values.archive -}}
{{- $input := required "Set archive.input.claim to the PersistentVolumeClaim with the recordings." $archive.input.claim -}}
{{- $output := required "Set archive.output.claim to the PersistentVolumeClaim for the results." $archive.output.claim -}}
{{- $source := printf "/data/%s/%s" $input $archive.input.path | clean -}}
{{- $target := printf "/data/%s/%s" $output $archive.output.path | clean -}}
{{- if not (hasPrefix (printf "/data/%s/" $output) (printf "%s/" $target)) -}}
{{- fail "archive.output.path leads out of its claim, where the results would be lost." -}}
{{- end -}}
{{- if eq $source $target }}{{ fail "Set archive.output.path to another folder than the input's." }}{{ end -}}
{{- $claims := list $input $output | uniq -}}
completionMode: Indexed
completions: {{ int $archive.shards }}
# A bad file fails its own shard alone. A pod that is evicted costs no retry, and the next skips what it finished.
backoffLimitPerIndex: {{ int $archive.retriesPerShard }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
template:
  metadata:
    labels: {{- include "streamvem.labels" (list . "archive") | nindent 6 }}
    {{- with .Values.podAnnotations }}
    annotations: {{ toJson . }}
    {{- end }}
  spec:
    {{- include "streamvem.pod" . | nindent 4 }}
    restartPolicy: Never
    containers:
      - {{ include "streamvem.container" . | indent 8 | trim }}
        args:
          - enhance
          {{ include "streamvem.argument" $source }}
          {{ include "streamvem.argument" (printf "%s/" $target) }}
          - --shard=$(SHARD)/{{ int $archive.shards }}
          {{- include "streamvem.options" $archive.settings | indent 10 }}
        env:
          - name: SHARD
            valueFrom:
              fieldRef:
                fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
        resources: {{ toJson $archive.resources }}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
          {{- range $index, $claim := $claims }}
          - {name: data-{{ $index }}, mountPath: {{ printf "/data/%s" $claim | quote }}, readOnly: {{ ne $claim $output }}}
          {{- end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      {{- range $index, $claim := $claims }}
      - name: data-{{ $index }}
        persistentVolumeClaim: {claimName: {{ quote $claim }}, readOnly: {{ ne $claim $output }}}
      {{- end }}
{{- end }}

{{- if .Values.archive.enabled }}
{{- $spec := include "streamvem.archiveSpec" . }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so an upgrade that changes it replaces it.
  name: {{ include "streamvem.name" . }}-archive-{{ sha256sum $spec | trunc 6 }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "streamvem.labels" (list . "archive") | nindent 4 }}
spec:
  parallelism: {{ int .Values.archive.parallelism }}
  {{- $spec | nindent 2 }}
{{- end }}
