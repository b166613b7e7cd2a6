FROM python:3.11.13-slim-bookworm AS build

RUN python -m venv /opt/coalmine
WORKDIR /src
# pip compiles bytecode as it installs. Without it, importing litellm takes twice as long at every start.
COPY requirements.txt .
RUN /opt/coalmine/bin/pip install --no-cache-dir --compile --require-hashes -r requirements.txt
COPY . .
RUN /opt/coalmine/bin/pip install --no-cache-dir --compile --no-deps .

FROM python:3.11.13-slim-bookworm

# git reads an agent's commit from the mounted project.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home coalmine \
    && install --directory --owner coalmine /data /project
COPY --from=build /opt/coalmine /opt/coalmine

ENV PATH=/opt/coalmine/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    COALMINE_DATABASE_URL=sqlite:////data/coalmine.db
USER 10001
WORKDIR /project
VOLUME /data
EXPOSE 8450
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8450/healthz')"]
ENTRYPOINT ["coalmine"]
CMD ["serve", "--host", "0.0.0.0"]
