# cp deploy/env.example .env, fill it in, then: docker compose up -d
# To try it beside a Forgejo of its own: docker compose --profile forgejo up -d
services:
  bot:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    env_file:
      - path: .env
        required: false
    environment:
      RULEKEEPER_HOST: 0.0.0.0
      RULEKEEPER_PORT: "8080"
      RULEKEEPER_REDIS_URL: unix:///run/redis/redis.sock
    volumes:
      - bot:/home/rulekeeper
      - redis:/run/redis:ro,nocopy
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 40s

  # Whoever can write to Redis can run code in the bot. So it has no network, and only the bot
  # shares the volume that holds its socket.
  redis:
    image: redis:8
    command: >-
      redis-server --port 0 --unixsocket /data/redis.sock --unixsocketperm 666
      --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes:
      - redis:/data
    network_mode: none
    healthcheck:
      test: [CMD, redis-cli, -s, /data/redis.sock, ping]
      interval: 5s
    restart: unless-stopped

  forgejo:
    profiles: [forgejo]
    image: codeberg.org/forgejo/forgejo:15
    environment:
      # By default a forge silently refuses to deliver to private addresses.
      FORGEJO__webhook__ALLOWED_HOST_LIST: external,bot
    volumes:
      - forgejo:/data
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped

volumes:
  bot:
  redis:
  forgejo:
