# A Flowstone worker. Build from the repository's root: docker build -f infra/Dockerfile .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium fonts-liberation \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir '/src[search]'

# A new volume takes its owner from this folder.
RUN useradd --create-home --uid 1000 flowstone && install -d -m 0700 -o flowstone -g flowstone /data
USER flowstone
WORKDIR /data
ENV FLOWSTONE_STORAGE=/data

ENTRYPOINT ["flowstone"]
CMD ["worker"]
