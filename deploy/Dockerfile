# One image for the code servers and the run workers. docs/deployment.md says how to build it.
# All of the build context `project` goes into the image, so keep secrets out of it.

FROM scratch AS project
COPY dbt_obs.yml /
COPY dbt_project /dbt_project

FROM python:3.11-slim
ARG EXTRAS=postgres,s3
# More packages, such as another dbt adapter, or gcsfs for a gs:// archive.
ARG PACKAGES=""

WORKDIR /opt/dbt-obs
COPY pyproject.toml constraints.txt README.md ./
COPY dbt_obs_dagster dbt_obs_dagster
RUN pip install --no-cache-dir --constraint constraints.txt ".[deploy,${EXTRAS}]" ${PACKAGES}

# Dagster's Helm chart expects its home here, and gives it a dagster.yaml only in some pods. The home
# stays empty, since Compose's file needs variables that no pod has.
ENV DAGSTER_HOME=/opt/dagster/dagster_home \
    DBT_OBS_CONFIG=/opt/project/dbt_obs.yml
RUN useradd --create-home --uid 1000 dagster \
    && install --directory --owner dagster /opt/project "$DAGSTER_HOME" \
        /opt/dagster/compose_home /opt/dagster/compose_home/storage
COPY deploy/dagster.yaml deploy/workspace.yaml /opt/dagster/compose_home/
COPY --from=project --chown=dagster / /opt/project/

USER 1000
WORKDIR /opt/project
