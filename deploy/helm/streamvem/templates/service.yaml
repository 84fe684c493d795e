{{- if .Values.server.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "streamvem.serverMetadata" . | nindent 2 }}
spec:
  selector: {{- include "streamvem.serverLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.server.port }}
      targetPort: http
{{- end }}
