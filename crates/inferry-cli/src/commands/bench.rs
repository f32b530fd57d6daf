//! `inferry bench`: the time of a load, and of whole runs.

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use inferry::tensor::{Memory, element_count};
use inferry::{DType, Model, Port, RunOptions, Tensor, Value, ValueType};
use inferry::{NodeProfile, Profile, ProfileEntry};
use serde_json::json;

use crate::inputs::ModelArgs;
use crate::load::LoadArgs;
use crate::table;

/// The first run fills the pool of buffers, and the second the caches.
const WARM_UP_RUNS: usize = 2;
/// Without `--runs`, timing goes on until both of these are reached.
const LEAST_RUNS: usize = 5;
const LEAST_TIME: Duration = Duration::from_secs(1);
/// The size of a free dimension other than the batch: a short text, or a small image.
const FREE_SIZE: usize = 64;

/// The JSON has all nodes.
const SHOWN_NODES: usize = 10;

type Inputs = Vec<(String, Value)>;

#[derive(clap::Args)]
#[command(after_help = "Inputs that are not given are made up, where the model declares enough.")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Runs to time, after a warm-up [default: enough for a second]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// Print every run's time as JSON
    #[arg(long)]
    json: bool,
    /// Also give the time and speed of each op and of the slowest nodes, from further runs
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    load: LoadArgs,
}

/// The part that one kind of op, or one node, has in a run.
struct Cost {
    op: String,
    /// The model's name for the node.
    node: Option<String>,
    calls: f64,
    ms: f64,
    gflops: Option<f64>,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    let start = Instant::now();
    let model = args.model.load(&args.load)?;
    let load_ms = milliseconds(start.elapsed());
    let mut inputs = args.model.read_inputs(&model)?;
    add_missing_inputs(&model, &mut inputs)?;

    let mut run_ms = time_runs(&model, &inputs, args.runs)?;
    let costs = args.profile.then(|| profile(&model, &inputs, run_ms.len())).transpose()?;
    if args.json {
        let mut report = json!({ "load_ms": load_ms, "run_ms": run_ms });
        for (key, costs) in ["profile", "nodes"].into_iter().zip(costs.into_iter().flatten()) {
            let row = |Cost { op, node, calls, ms, gflops }| {
                let mut row = json!({ "op": op, "calls": calls, "ms": ms, "gflops": gflops });
                node.into_iter().for_each(|name| row["node"] = name.into());
                row
            };
            report[key] = costs.into_iter().map(row).collect();
        }
        return Ok(writeln!(out, "{report}")?);
    }
    run_ms.sort_by(f64::total_cmp);
    let (runs, last) = (run_ms.len(), run_ms.len() - 1);
    let median = run_ms[last / 2].midpoint(run_ms[runs / 2]);
    writeln!(out, "load  {load_ms:.1} ms")?;
    writeln!(
        out,
        "run   {median:.3} ms, the median of {runs} ({:.3} to {:.3})",
        run_ms[0], run_ms[last]
    )?;
    let Some([ops, nodes]) = costs else { return Ok(()) };
    let total = ops.iter().map(|cost| cost.ms).sum();
    writeln!(out, "\nin each run")?;
    write_costs(out, "op", &ops, total)?;
    writeln!(out, "\nthe slowest nodes")?;
    write_costs(out, "node", &nodes[..nodes.len().min(SHOWN_NODES)], total)
}

fn time_runs(model: &Model, inputs: &Inputs, runs: Option<NonZeroUsize>) -> Result<Vec<f64>> {
    let time_one = || -> Result<f64> {
        let fed = inputs.clone();
        let start = Instant::now();
        let outputs = model.run(fed);
        let elapsed = start.elapsed();
        drop(outputs?);
        Ok(milliseconds(elapsed))
    };
    for _ in 0..WARM_UP_RUNS {
        time_one()?;
    }
    let (start, mut times) = (Instant::now(), Vec::new());
    let (least_runs, least_time) =
        runs.map_or((LEAST_RUNS, LEAST_TIME), |n| (n.get(), Duration::ZERO));
    while times.len() < least_runs || start.elapsed() < least_time {
        times.push(time_one()?);
    }
    Ok(times)
}

/// The costs by op and by node. These runs are separate, so that the timed ones do not pay for the
/// clock readings.
fn profile(model: &Model, inputs: &Inputs, runs: usize) -> Result<[Vec<Cost>; 2]> {
    let profile = Profile::default();
    let options = RunOptions::default().with_profile(&profile);
    for _ in 0..runs {
        model.run_with(inputs.clone(), &options)?;
    }
    let cost = |ProfileEntry { op, calls, time, flops, .. }, node| Cost {
        op,
        node,
        calls: calls as f64 / runs as f64,
        ms: milliseconds(time) / runs as f64,
        gflops: (flops > 0 && !time.is_zero()).then(|| flops as f64 / time.as_secs_f64() / 1e9),
    };
    let of_node =
        |node: NodeProfile| cost(node.totals, node.origin.map(|origin| origin.name.to_string()));
    let by_op = profile.entries().into_iter().map(|entry| cost(entry, None));
    Ok([by_op.collect(), profile.nodes().into_iter().map(of_node).collect()])
}

fn write_costs(out: &mut dyn Write, kind: &str, costs: &[Cost], total: f64) -> Result<()> {
    let heading = [kind, "calls", "ms", "share", "GFLOP/s"].map(String::from);
    let rows = costs.iter().map(|Cost { op, node, calls, ms, gflops }| {
        let speed = gflops.map_or_else(String::new, |gflops| format!("{gflops:.1}"));
        [
            node.as_ref().map_or_else(|| op.clone(), |name| format!("{name} ({op})")),
            format!("{calls:.0}"),
            format!("{ms:.3}"),
            format!("{:.1}%", 100.0 * ms / total),
            speed,
        ]
    });
    Ok(table::write(out, 1, [heading].into_iter().chain(rows))?)
}

fn add_missing_inputs(model: &Model, inputs: &mut Inputs) -> Result<()> {
    let mut sizes = Vec::new();
    for port in model.inputs() {
        let given = inputs.iter().find(|(name, _)| *name == port.name);
        if let (Some((_, Value::Tensor(tensor))), ValueType::Tensor { shape: Some(dims), .. }) =
            (given, &port.value_type)
        {
            let named = dims.iter().zip(tensor.shape());
            sizes.extend(named.filter_map(|(dim, size)| Some((dim.name()?, *size))));
        }
    }
    for port in model.inputs() {
        if !port.optional && inputs.iter().all(|(name, _)| *name != port.name) {
            let name = &port.name;
            let tensor = make_up(port, &mut sizes, model.memory())
                .with_context(|| format!("cannot make up input {name:?}; give it with --input"))?;
            crate::tell(format_args!("made up {name:?}: {}{:?}", tensor.dtype(), tensor.shape()));
            inputs.push((name.clone(), tensor.into()));
        }
    }
    Ok(())
}

/// A batch of one. `sizes` keeps each named dimension the same from input to input.
fn make_up<'a>(
    port: &'a Port,
    sizes: &mut Vec<(&'a str, usize)>,
    memory: &Memory,
) -> Result<Tensor> {
    let (ValueType::Tensor { dtype: Some(dtype), shape: Some(dims) }
    | ValueType::Sparse { dtype: Some(dtype), shape: Some(dims) }) = &port.value_type
    else {
        bail!("its type is {}", port.value_type);
    };
    let mut shape = Vec::new();
    for (axis, dim) in dims.iter().enumerate() {
        let bound = sizes.iter().find(|(name, _)| Some(*name) == dim.name()).map(|(_, size)| *size);
        let size = dim.size().or(bound).unwrap_or(if axis == 0 { 1 } else { FREE_SIZE });
        sizes.extend(dim.name().map(|name| (name, size)));
        shape.push(size);
    }
    if *dtype == DType::String {
        let (text, count) = ("the ferry leaves at noon", element_count(&shape)?);
        memory.check(count, text.len() + size_of::<usize>())?;
        return Ok(Tensor::from_strings(std::iter::repeat_n(text, count)).reshape(shape)?);
    }
    let floats = memory.build(shape, |values: &mut [f32]| {
        for (index, value) in values.iter_mut().enumerate() {
            // 1 is a valid token, segment and length, and as a mask it leaves nothing out.
            *value = if dtype.is_float() { (index % 97 + 1) as f32 / 97.0 } else { 1.0 };
        }
    })?;
    Ok(floats.cast(*dtype, memory)?)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
