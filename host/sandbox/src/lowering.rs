//! Copying a queue into a guest in one pass.
//!
//! Wasmtime's generated code looks up the guest's memory anew for each field of each record, which
//! made a long queue ten times as costly to hand over. The layout is the canonical ABI's, and so is
//! fixed; the traits are Wasmtime's own, and may change with its major version.
#![expect(unsafe_code, reason = "the traits are unsafe to implement; no unsafe operation is used")]

use std::mem::MaybeUninit;

use slotwise_core::JobSummary;
use wasmtime::Result;
use wasmtime::component::__internal::{
    CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext,
};
use wasmtime::component::{ComponentType, Lower};

use crate::bindings::types::Job;

const JOB_BYTES: usize = 48;
const _: () = assert!(Job::SIZE32 == JOB_BYTES);

/// A `job` that is an entry of a list.
pub(crate) struct Listed(JobSummary);

pub(crate) fn list(jobs: &[JobSummary]) -> Vec<Listed> {
    jobs.iter().copied().map(Listed).collect()
}

impl Listed {
    fn write(&self, bytes: &mut [u8; JOB_BYTES]) {
        let Job { id, submitted, walltime, units, user, project, queue, priority, ready } =
            (&self.0).into();
        bytes[..8].copy_from_slice(&id.to_le_bytes());
        bytes[8..16].copy_from_slice(&submitted.to_le_bytes());
        let words = [walltime, units, user, project, queue, priority.cast_unsigned(), ready.into()];
        bytes[16..44].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    }
}

// SAFETY: everything is taken from `Job`, which is what this is lowered as.
unsafe impl ComponentType for Listed {
    type Lower = <Job as ComponentType>::Lower;
    const ABI: CanonicalAbiInfo = Job::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        Job::typecheck(ty, types)
    }
}

// SAFETY: `Job` initialises the flat form, and memory is written only through a checked slice.
unsafe impl Lower for Listed {
    fn linear_lower_to_flat<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        flat: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        Job::from(&self.0).linear_lower_to_flat(context, ty, flat)
    }

    fn linear_lower_to_memory<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        offset: usize,
    ) -> Result<()> {
        Job::from(&self.0).linear_lower_to_memory(context, ty, offset)
    }

    fn linear_store_list_to_memory<T>(
        context: &mut LowerContext<'_, T>,
        _: InterfaceType,
        offset: usize,
        jobs: &[Self],
    ) -> Result<()> {
        let memory = context.as_slice_mut().get_mut(offset..offset + jobs.len() * JOB_BYTES);
        let Some(memory) = memory else { wasmtime::bail!("allocated a list outside its memory") };
        jobs.iter().zip(memory.as_chunks_mut().0).for_each(|(job, bytes)| job.write(bytes));
        Ok(())
    }
}
