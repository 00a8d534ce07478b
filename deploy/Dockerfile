# Build from the root of the checkout: docker build -f deploy/Dockerfile .
FROM python:3.11-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE deploy/constraints.txt /src/
COPY bot /src/bot
RUN python -m venv /opt/rulekeeper \
    && /opt/rulekeeper/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src
RUN useradd --system --uid 10001 --create-home rulekeeper

USER 10001
WORKDIR /home/rulekeeper
ENV PATH=/opt/rulekeeper/bin:$PATH RULEKEEPER_HOST=0.0.0.0
# The clones are here and, without RULEKEEPER_REDIS_URL, the embedded Redis's data.
VOLUME /home/rulekeeper
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import os, urllib.request; os.environ['no_proxy'] = '*'; urllib.request.urlopen('http://127.0.0.1:%s/readyz' % (os.environ.get('RULEKEEPER_PORT') or 8080), timeout=5)"]
ENTRYPOINT ["rulekeeper"]
CMD ["serve"]
