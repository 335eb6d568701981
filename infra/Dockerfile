# One image for the client, the scheduler, the workers and the Prefect server. From the root:
#   docker build -f infra/Dockerfile -t semdist .
FROM python:3.11-slim AS install
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/semdist UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-dev --extra neural --extra parse --extra pretrained --extra s3 --no-install-project
# spaCy's English pipeline, for `parser = "en_core_web_sm"`, is not on PyPI.
ADD --checksum=sha256:27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121 \
    https://conda.anaconda.org/conda-forge/noarch/spacy-model-en_core_web_sm-3.8.0-pyhd8ed1ab_0.conda \
    ./
COPY semdist semdist
RUN uv sync --frozen --no-dev --extra neural --extra parse --extra pretrained --extra s3 --no-editable
RUN uvx --from conda-package-handling==2.6.0 cph extract *.conda --dest pipeline \
    && cp -r pipeline/site-packages/. $UV_PROJECT_ENVIRONMENT/lib/python3.11/site-packages
# dask-cloudprovider starts its containers with these two commands, which Dask no longer installs.
RUN for role in scheduler worker; do \
      printf '#!/bin/sh\nexec dask %s "$@"\n' $role > $UV_PROJECT_ENVIRONMENT/bin/dask-$role \
      && chmod +x $UV_PROJECT_ENVIRONMENT/bin/dask-$role; \
    done

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 semdist
COPY --from=install /opt/semdist /opt/semdist
# Everything writes under /tmp or the home folder, so the rest may be mounted read-only.
ENV PATH=/opt/semdist/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    SEMDIST_CACHE=/tmp/semdist \
    PREFECT_UI_STATIC_DIRECTORY=/tmp/prefect-ui
ENV PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    DO_NOT_TRACK=1
ENV DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False
USER 10001
WORKDIR /home/semdist
CMD ["semdist", "--help"]
