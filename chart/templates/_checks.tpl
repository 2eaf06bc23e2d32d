{{/*
The operator checks every value, but only once Helm has stored it. These checks stop an install before that: for what
must never be stored, for what would replace a working release with one that cannot start, and for the usual slips.
Each is a part of the operator's own, and a test holds the two together.
*/}}
{{- define "linuxaid-agents.check" -}}
{{- $problems := list }}
{{- $repo := .Values.controlRepo | default dict }}
{{- $url := $repo.url | default "" | trim }}

{{- if not .Values.certname }}
  {{- $problems = append $problems "certname: is required: set it to the CN of the client certificate, such as prod.example" }}
{{- end }}

{{- range $path, $image := dict "operator.image" (.Values.operator).image "agentImage" .Values.agentImage }}
  {{- $name := printf "%s:%s" (($image).repository | default "") (($image).tag | default "") }}
  {{- if regexMatch "^ghcr\\.io/obmondo/|^(linuxaid-agents\\.invalid/(operator|agent))?:v1\\." $name }}
    {{- $problems = append $problems (printf "%s: pins an image of KubeAid's linuxaid-agents chart, which cannot run here: remove its repository and tag, or set them to this chart's image" $path) }}
  {{- end }}
{{- end }}

{{- $exposed := "must hold no password, token or query, as anyone who can read ConfigMaps would see it" }}
{{- if regexMatch (ternary "\\?|:.*@" "\\?|:.*@|.{20}@" (hasPrefix "ssh://" $url)) (regexReplaceAll "^(.*?://)?(gitlab\\+deploy-token-)?" $url "") }}
  {{- $problems = append $problems (printf "controlRepo.url: %s; put the token into the Secret of controlRepo.secretName" $exposed) }}
{{- else if and (regexMatch "^(ssh://|[^/]+:($|[^/]|/[^/]))" $url) (not (or $repo.secretName ($repo.knownHosts | default "" | trim))) }}
  {{- $problems = append $problems "controlRepo.knownHosts: SSH needs the server's host keys: set this to the output of `ssh-keyscan HOST`" }}
{{- end }}
{{- $key := (.Values.openvox).signingKey | default "" | trim }}
{{- range $path, $url := dict "proxy.http" (.Values.proxy).http "proxy.https" (.Values.proxy).https "openvox.repository" (.Values.openvox).repository "openvox.signingKey" (ternary $key "" (hasPrefix "http" $key)) }}
  {{- if regexMatch "[@?]" ($url | default "") }}
    {{- $problems = append $problems (printf "%s: %s; let the server admit the cluster's addresses instead" $path $exposed) }}
  {{- end }}
{{- end }}
{{- range $path, $text := dict "caBundle" .Values.caBundle "openvox.signingKey" $key }}
  {{- if contains "PRIVATE KEY" ($text | default "") }}
    {{- $problems = append $problems (printf "%s: holds a private key, which anyone who can read ConfigMaps would see: give the public part" $path) }}
  {{- end }}
{{- end }}

{{- $intervals := dict "interval" .Values.interval "controlRepo.pollInterval" $repo.pollInterval }}
{{- $layers := dict "hiera" .Values.hiera }}
{{- range $index, $pool := .Values.pools }}
  {{- $_ := set $intervals (printf "pools[%d].interval" $index) $pool.interval }}
  {{- $_ := set $layers (printf "pools[%d].hiera" $index) $pool.hiera }}
{{- end }}
{{- range $name, $node := .Values.nodes }}
  {{- $_ := set $layers (printf "nodes.%s.hiera" (include "linuxaid-agents.pathPart" $name)) ($node).hiera }}
{{- end }}
{{- range $path, $interval := $intervals }}
  {{- $text := toString $interval }}
  {{- $isPositive := and (regexMatch "^\\+?([0-9.]+([nuµμm]?s|m|h))+$" $text) (regexMatch "[1-9]" $text) }}
  {{- if not (or $isPositive (kindIs "invalid" $interval)) }}
    {{- $problems = append $problems (printf "%s: %q is not a time such as 4h, 90m or 1h30m (a day is 24h)" $path $text) }}
  {{- end }}
{{- end }}
{{- range $path, $data := $layers }}
  {{- $files := get ($data | default dict) "common::system::files" }}
  {{- range $name, $file := ternary $files dict (kindIs "map" $files) }}
    {{- if and (kindIs "map" $file) (regexMatch "^-?[0-9]" (toJson $file.mode)) }}
      {{- $problems = append $problems (printf "%s.common::system::files.%s.mode: is a number, and YAML reads 0644 as 420: put it in quotes, as in \"0644\"" $path (include "linuxaid-agents.pathPart" $name)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- with $problems }}
  {{- fail (printf "the values cannot be used:\n%s" (join "\n" .)) }}
{{- end }}
{{- end }}

{{/* A key as a part of a path in Hiera's dotted form. */}}
{{- define "linuxaid-agents.pathPart" -}}
{{ ternary . (quote .) (regexMatch "^[\\pL\\pN_:/-]+$" .) }}
{{- end }}
