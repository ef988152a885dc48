"""Names that users' scripts and selectors may depend on."""

GROUP = "serving.dflash.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "DFlashDeployment"
PLURAL = "dflashdeployments"
SHORT_NAME = "dfd"
OPERATOR = "dflash-operator"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
COMPONENT_LABEL = "app.kubernetes.io/component"
DEPLOYMENT_LABEL = f"{GROUP}/deployment"
REVISION_LABEL = f"{GROUP}/revision"
METHOD_LABEL = f"{GROUP}/method"
SERVING_LABEL = f"{GROUP}/serving"

RETRY_ANNOTATION = f"{GROUP}/retry"
STATE_ANNOTATION = f"{GROUP}/state"

GPU_RESOURCE = "nvidia.com/gpu"
GPU_PRODUCT_LABEL = "nvidia.com/gpu.product"

SERVICE_PORT = 8000

ENGINE_CONTAINER = "engine"
OWN_VOLUME_PREFIX = "dflash-"
STORE_MOUNT = "/store"
CLAIMS_MOUNT = "/claims"

TRIAL_KEY_VARIABLE = "DFLASH_API_KEY"
