// The one module that is compiled.
#include "centroids.cu"
#include "change.cu"
#include "scan.cu"
