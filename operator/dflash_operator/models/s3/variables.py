"""The names under which an environment or a Secret holds the settings for a bucket. The first that is set counts."""

# After the AWS SDKs' names come those of other clients, of OpenShift AI and of KServe.
ENDPOINT = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_S3_ENDPOINT", "S3_ENDPOINT")
REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
USE_HTTPS = "S3_USE_HTTPS"
VIRTUAL_BUCKET = "S3_USER_VIRTUAL_BUCKET"
