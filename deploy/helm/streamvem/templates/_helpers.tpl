{{/* Short enough for a Job's pods, whose names add a digest and an index. */}}
{{- define "streamvem.name" -}}
{{- $name := ternary .Release.Name (printf "%s-streamvem" .Release.Name) (contains "streamvem" .Release.Name) -}}
{{- if gt (len $name) 40 }}{{ $name = printf "%s-%s" (trunc 33 $name) (sha256sum $name | trunc 6) }}{{ end -}}
{{- $name | replace "." "-" -}}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "streamvem.labels" -}}
app.kubernetes.io/name: streamvem
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "streamvem.serverLabels" -}}
{{ include "streamvem.labels" (list . "server") }}
{{- end }}

{{- define "streamvem.serverMetadata" -}}
name: {{ include "streamvem.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "streamvem.serverLabels" . | nindent 2 }}
{{- end }}

{{- define "streamvem.secretName" -}}
{{ .Values.token.existingSecret | default (printf "%s-generated-token" (include "streamvem.name" .)) }}
{{- end }}

{{/* One argument, as text: Kubernetes would expand $(NAME) in it. */}}
{{- define "streamvem.argument" -}}
- {{ . | replace "$" "$$" | toJson }}
{{- end }}

{{/* Options, not variables, so that a misspelt setting stops the pod with its name. */}}
{{- define "streamvem.options" -}}
{{- range $key, $value := . }}
{{- $option := replace "_" "-" $key }}
{{- if kindIs "bool" $value }}
- --{{ ternary "" "no-" $value }}{{ $option }}
{{- else }}
{{ include "streamvem.argument" (printf "--%s=%s" $option (ternary $value (toJson $value) (kindIs "string" $value))) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "streamvem.pod" -}}
automountServiceAccountToken: false
# A Service named streamvem would otherwise set STREAMVEM_PORT to a URL.
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- merge $restricted (.Values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "streamvem.container" -}}
{{- $why := "No streamvem image is published. Build deploy/Dockerfile, push it, and set image.repository and image.tag." -}}
name: streamvem
image: {{ printf "%s:%s" (required $why .Values.image.repository) (required $why .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
