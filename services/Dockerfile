# One image for every role. Build it from the repository's root.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

ENV PATH=/opt/veilboost/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/kernels \
    PYTHONUNBUFFERED=1

# The dependencies have a layer of their own, which a change to the source leaves in place.
COPY pyproject.toml constraints.txt /source/
RUN python -m venv /opt/veilboost \
    && python -c "import tomllib; print(*tomllib.load(open('/source/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        | pip install --quiet --no-cache-dir --constraint /source/constraints.txt --requirement /dev/stdin \
    && useradd --uid 10001 --home-dir /state --no-create-home veilboost \
    && install -d -o veilboost -m 700 /state /token \
    && install -d -o veilboost /cards /opt/kernels

COPY . /source/
RUN pip install --quiet --no-cache-dir --no-deps /source && rm -rf /source

USER 10001
WORKDIR /state
RUN python -c "from veilboost.boosting.warmup import warm_up; warm_up()"

ENTRYPOINT ["veilboost"]
CMD ["--help"]
