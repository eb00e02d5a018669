services:
  agency:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    user: "1001:1001"
    read_only: true
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    # Docker's default seccomp and AppArmor profiles apply, since nothing here lifts them.
    security_opt: ["no-new-privileges:true"]
    # Threads count too, and each run is a process.
    pids_limit: 1024
    mem_limit: 4g
    cpus: "2.0"
    tmpfs: ["/tmp:size=512M,mode=1777"]
    volumes: ["home:/data", "secrets:/secrets"]
    # Dagit has no login, so neither port may leave this machine.
    ports: ["127.0.0.1:3000:3000", "127.0.0.1:3001:3001"]
    environment:
      LIVE_TRADING_ENABLED: "false"
      ALPACA_PAPER_TRADE: "true"
    healthcheck:
      test: ["CMD-SHELL", "find /data/home/heartbeat -mmin -5 | grep -q ."]
      interval: 30s
      timeout: 10s
      retries: 3
      start_period: 120s

volumes:
  home:
  secrets:
