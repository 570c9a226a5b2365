/* What bindgen reads: Slurm's installed headers, then our declarations of what they leave out. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurmdb.h>
#include <slurm/spank.h>

#include "slurm-headers/common.h"
#include "slurm-headers/ctld.h"
#include "slurm-headers/prep.h"
#include "slurm-headers/query.h"
#include "slurm-headers/request.h"
#include "slurm-headers/spank.h"
