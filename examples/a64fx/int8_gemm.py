import gemm_oracle
import numpy as np

inputs = gemm_oracle.inputs_of(np.int8)
shapes, reference = gemm_oracle.shapes, gemm_oracle.reference
