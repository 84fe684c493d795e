# A microphone array on a Linux host. See docs/deploy.md.
name: streamvem
services:
  streamvem:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve]
    environment:
      STREAMVEM_TOKEN: ${STREAMVEM_TOKEN:?A live microphone is private. Set it, for example to the output of openssl rand -hex 24}
      STREAMVEM_DEVICE: ${STREAMVEM_DEVICE:?Set it to part of the array's name, as arecord -l shows it}
    ports:
      - 127.0.0.1:${STREAMVEM_PORT:-8000}:8000
    # The folder and a rule for all ALSA devices, since `devices` would miss an array that is plugged in again.
    volumes:
      - /dev/snd:/dev/snd:ro
    device_cgroup_rules:
      - c 116:* rw
    group_add:
      - ${AUDIO_GID:-29}
    read_only: true
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
    init: true
    restart: unless-stopped
    stop_grace_period: 35s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, os, sys;
          service = http.client.HTTPConnection("127.0.0.1", int(os.getenv("STREAMVEM_PORT", 8000)));
          service.request("GET", "/readyz");
          sys.exit(service.getresponse().status != 200)
      interval: 30s
      timeout: 5s
      start_period: 3m
