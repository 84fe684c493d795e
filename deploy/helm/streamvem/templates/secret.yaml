{{- if and .Values.server.enabled (not .Values.token.existingSecret) }}
{{- $name := include "streamvem.secretName" . }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" .Values.token.key "" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "streamvem.serverLabels" . | nindent 4 }}
data:
  {{ quote .Values.token.key }}: {{ $kept | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
