FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/agency \
    && /opt/agency/bin/pip install --no-cache-dir --constraint /source/requirements.txt /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/agency /opt/agency
RUN useradd --uid 1001 --no-create-home agency && install -d -o agency -g agency -m 700 /data /secrets
USER 1001:1001
ENV PATH=/opt/agency/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONDONTWRITEBYTECODE=1 \
    AGENCY_HOME=/data/home AGENCY_SECRETS_DIR=/secrets
ENTRYPOINT ["agency"]
CMD ["up", "--host", "0.0.0.0"]
