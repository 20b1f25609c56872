//! A kit for stateless scalar functions: a name and a kernel.
//!
//! ```ignore
//! const REPEAT: Udf = udf!("repeat", |args| {
//!     let (text, times) = (args.text(0), args.primitive::<Int32Type>(1));
//!     Ok(args.build_text(|row, out| {
//!         let text = text.get(row)?;
//!         (0..times.get(row)?).for_each(|_| out.push_str(text));
//!         Some(())
//!     }))
//! });
//! let call = REPEAT.call([text, times], HiveType::String);
//! ```

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray,
    BooleanBufferBuilder, ListArray, MapArray, PrimitiveArray, StringViewArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::expr::{ScalarFunction, schema_name_from_exprs};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use skep_model::{HiveType, Result};

use crate::repeats::Repeats;
use crate::{TextWriter, Typed};

/// Computes [`Args::rows`] values of type [`Args::result_type`].
pub type Kernel = fn(&Args) -> Result<ArrayRef>;

/// A scalar function. Its name is its identity, so no two kernels may share one.
#[derive(Clone, Copy, Debug)]
pub struct Udf {
    name: &'static str,
    kernel: Kernel,
    volatile: bool,
    strict: bool,
    costly: bool,
}

/// Makes a [`Udf`] of a name and a kernel, and lists it for [`Udf::restore`].
#[macro_export]
macro_rules! udf {
    ($name:expr, $kernel:expr $(,)?) => {{
        const LISTED: $crate::Udf = $crate::Udf::unlisted($name, $kernel);
        $crate::inventory::submit!(LISTED);
        LISTED
    }};
}

inventory::collect!(Udf);

impl Udf {
    #[doc(hidden)]
    pub const fn unlisted(name: &'static str, kernel: Kernel) -> Self {
        Self { name, kernel, volatile: false, strict: false, costly: false }
    }

    /// Runs for every row even when all arguments are constant, and is never folded.
    pub const fn volatile(mut self) -> Self {
        self.volatile = true;
        self
    }

    /// Gives NULL if any argument is NULL, so a filter on it can make an outer join an inner one.
    pub const fn strict(mut self) -> Self {
        self.strict = true;
        self
    }

    /// Strict, and slow enough that it pays to run it only once for a value that repeats.
    pub const fn costly(mut self) -> Self {
        self.costly = true;
        self.strict()
    }

    fn run(&self, mut args: Args) -> Result<ArrayRef> {
        let mut columns = args.values.iter_mut().filter(|(_, constant)| constant.is_none());
        if self.costly
            && let (Some((column, _)), None) = (columns.next(), columns.next())
            && let Some(Repeats { values, places }) = Repeats::of(column)?
        {
            *column = values;
            args.rows = column.len();
            return Ok(take(&(self.kernel)(&args)?, &places, None)?);
        }
        (self.kernel)(&args)
    }

    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// A call with result type `ty`. Nothing is cast: `args` must be what the kernel reads.
    pub fn call(&self, args: impl IntoIterator<Item = Typed>, ty: HiveType) -> Typed {
        Typed::new(
            self.call_exprs(args.into_iter().map(|arg| arg.expr).collect(), ty.to_arrow()),
            ty,
        )
    }

    /// [`Self::call`] for arguments or a result that have no Hive type.
    pub fn call_exprs(&self, args: Vec<Expr>, result_type: DataType) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.function(result_type), args))
    }

    fn function(self, result_type: DataType) -> Arc<ScalarUDF> {
        let volatility = if self.volatile { Volatility::Volatile } else { Volatility::Immutable };
        let signature =
            Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], volatility);
        Arc::new(Instance { udf: self, result_type, signature }.into())
    }

    /// What [`Self::restore`] needs beside the name, if `function` was made by a `Udf`.
    pub fn describe(function: &ScalarUDF) -> Option<(u8, &DataType)> {
        let Instance { udf, result_type, .. } = function.inner().downcast_ref()?;
        let traits = [udf.volatile, udf.strict, udf.costly];
        Some((traits.into_iter().rfold(0, |bits, bit| bits << 1 | u8::from(bit)), result_type))
    }

    pub fn restore(name: &str, traits: u8, result_type: DataType) -> Option<Arc<ScalarUDF>> {
        let [volatile, strict, costly] = [0, 1, 2].map(|bit| traits >> bit & 1 == 1);
        let listed = Self::all().find(|udf| udf.name == name)?;
        Some(Self { volatile, strict, costly, ..listed }.function(result_type))
    }

    /// Those of every crate in the program.
    pub fn all() -> impl Iterator<Item = Self> {
        inventory::iter::<Self>.into_iter().copied()
    }

    /// The arguments of `expr`, if it is a call of this function.
    pub fn args_of<'a>(&self, expr: &'a Expr) -> Option<&'a [Expr]> {
        match expr {
            Expr::ScalarFunction(call) if call.name() == self.name => Some(&call.args),
            _ => None,
        }
    }
}

#[derive(Debug)]
struct Instance {
    udf: Udf,
    result_type: DataType,
    signature: Signature,
}

impl PartialEq for Instance {
    fn eq(&self, other: &Self) -> bool {
        self.udf.name == other.udf.name && self.result_type == other.result_type
    }
}

impl Eq for Instance {}

impl Hash for Instance {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.udf.name.hash(state);
    }
}

impl ScalarUDFImpl for Instance {
    fn name(&self) -> &str {
        self.udf.name
    }

    // Plans find columns by this name, so calls that differ only in type must differ in it.
    fn schema_name(&self, args: &[Expr]) -> DataFusionResult<String> {
        Ok(format!("{}({})::{}", self.udf.name, schema_name_from_exprs(args)?, self.result_type))
    }

    fn is_strict(&self) -> bool {
        self.udf.strict
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.result_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let is_scalar = |value: &ColumnarValue| matches!(value, ColumnarValue::Scalar(_));
        let constant = !self.udf.volatile && call.args.iter().all(is_scalar);
        let rows = if constant { 1 } else { call.number_rows };
        let args = Args::new(call.args, rows, call.return_field.data_type().clone())?;
        let result = self.udf.run(args)?;
        Ok(if constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }
}

/// One batch of a call's arguments. A constant is held once, not once for each row.
pub struct Args {
    values: Vec<(ArrayRef, Option<ScalarValue>)>,
    rows: usize,
    result_type: DataType,
}

/// One argument, read by row whether it is a column or a constant.
#[derive(Clone, Copy)]
pub struct Arg<A> {
    array: A,
    /// All ones for a column; zero for a constant, whose every row is row 0.
    mask: usize,
}

impl<A: ArrayAccessor> Arg<A> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<A::Item> {
        self.array.is_valid(row & self.mask).then(|| self.value(row))
    }

    /// Does not look at whether the row is NULL.
    #[inline]
    pub fn value(&self, row: usize) -> A::Item {
        self.array.value(row & self.mask)
    }

    /// The value, if it is the same for all rows and not NULL.
    pub fn constant(&self) -> Option<A::Item> {
        if self.is_constant() { self.get(0) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        self.mask == 0
    }

    /// Where `row` is in [`Self::array`].
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        row & self.mask
    }

    /// A constant has one row.
    pub fn array(&self) -> A
    where
        A: Copy,
    {
        self.array
    }
}

impl Args {
    pub fn new(values: Vec<ColumnarValue>, rows: usize, result_type: DataType) -> Result<Self> {
        let values = values.into_iter().map(|value| match value {
            ColumnarValue::Array(array) => Ok((array, None)),
            ColumnarValue::Scalar(scalar) => Ok((scalar.to_array()?, Some(scalar))),
        });
        Ok(Self { values: values.collect::<Result<_>>()?, rows, result_type })
    }

    /// The number of arguments.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn result_type(&self) -> &DataType {
        &self.result_type
    }

    pub fn constant(&self, index: usize) -> Option<&ScalarValue> {
        self.values[index].1.as_ref()
    }

    /// An argument as it is held: a constant has one row.
    pub fn raw(&self, index: usize) -> &ArrayRef {
        &self.values[index].0
    }

    /// An argument with a value for every row, which copies a constant.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        match &self.values[index] {
            (_, Some(scalar)) if self.rows != 1 => Ok(scalar.to_array_of_size(self.rows)?),
            (array, _) => Ok(array.clone()),
        }
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        self.values.iter().fold(None, |nulls, (array, constant)| match constant {
            Some(scalar) if scalar.is_null() => Some(NullBuffer::new_null(self.rows)),
            Some(_) => nulls,
            None => NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref()),
        })
    }

    fn arg<A>(&self, index: usize, array: A) -> Arg<A> {
        Arg { array, mask: if self.constant(index).is_some() { 0 } else { usize::MAX } }
    }

    pub fn primitive<T: ArrowPrimitiveType>(&self, index: usize) -> Arg<&PrimitiveArray<T>> {
        self.arg(index, self.raw(index).as_primitive())
    }

    pub fn text(&self, index: usize) -> Arg<&StringViewArray> {
        self.arg(index, self.raw(index).as_string_view())
    }

    pub fn binary(&self, index: usize) -> Arg<&BinaryArray> {
        self.arg(index, self.raw(index).as_binary())
    }

    pub fn boolean(&self, index: usize) -> Arg<&BooleanArray> {
        self.arg(index, self.raw(index).as_boolean())
    }

    pub fn list(&self, index: usize) -> Arg<&ListArray> {
        self.arg(index, self.raw(index).as_list())
    }

    pub fn map(&self, index: usize) -> Arg<&MapArray> {
        self.arg(index, self.raw(index).as_map())
    }

    /// Combines the first two arguments. `combine` also sees the arbitrary values under NULLs.
    pub fn zip<T: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        &self,
        combine: impl Fn(T::Native, T::Native) -> O::Native,
    ) -> ArrayRef {
        let (left, right) = (self.primitive::<T>(0), self.primitive::<T>(1));
        let (lefts, rights) = (left.array.values(), right.array.values());
        let values: Vec<_> = match (left.is_constant(), right.is_constant()) {
            (true, false) => {
                let left = lefts[0];
                rights.iter().map(|&right| combine(left, right)).collect()
            }
            (false, true) => {
                let right = rights[0];
                lefts.iter().map(|&left| combine(left, right)).collect()
            }
            _ => lefts.iter().zip(rights).map(|(&left, &right)| combine(left, right)).collect(),
        };
        let result = PrimitiveArray::<O>::new(values.into(), self.nulls());
        Arc::new(result.with_data_type(self.result_type.clone()))
    }

    /// As [`Self::zip`], except that `combine` sees no NULL rows and may give NULL.
    pub fn try_zip<T: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        &self,
        combine: impl Fn(T::Native, T::Native) -> Option<O::Native>,
    ) -> ArrayRef {
        let (left, right) = (self.primitive::<T>(0), self.primitive::<T>(1));
        self.build_primitive::<O>(|row| combine(left.get(row)?, right.get(row)?))
    }

    /// The result, from each row's value. `T` is that of [`Self::result_type`].
    pub fn build_primitive<T: ArrowPrimitiveType>(
        &self,
        value: impl FnMut(usize) -> Option<T::Native>,
    ) -> ArrayRef {
        build_primitive::<T>(self.rows, &self.result_type, value)
    }

    pub fn build_boolean(&self, value: impl FnMut(usize) -> Option<bool>) -> ArrayRef {
        build_boolean(self.rows, value)
    }

    /// The result, from each row's text, written into an empty buffer. `None` is NULL.
    pub fn build_text(&self, write: impl FnMut(usize, &mut String) -> Option<()>) -> ArrayRef {
        build_text(self.rows, write)
    }

    /// As [`Self::build_text`], for BINARY.
    pub fn build_binary(
        &self,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Option<()>,
    ) -> ArrayRef {
        let mut builder = BinaryBuilder::with_capacity(self.rows, 0);
        let mut buffer = Vec::new();
        for row in 0..self.rows {
            buffer.clear();
            builder.append_option(write(row, &mut buffer).map(|()| &buffer));
        }
        Arc::new(builder.finish())
    }
}

/// A validity mask that costs nothing for the rows that have a value.
struct Nulls {
    rows: usize,
    valid: Option<BooleanBufferBuilder>,
}

impl Nulls {
    fn new(rows: usize) -> Self {
        Self { rows, valid: None }
    }

    /// Gives the value to put under the NULL.
    fn mark<T: Default>(&mut self, row: usize) -> T {
        let valid = self.valid.get_or_insert_with(|| {
            let mut valid = BooleanBufferBuilder::new(self.rows);
            valid.append_n(self.rows, true);
            valid
        });
        valid.set_bit(row, false);
        T::default()
    }

    fn finish(self) -> Option<NullBuffer> {
        self.valid.map(|mut valid| valid.finish().into())
    }
}

pub(crate) fn build_primitive<T: ArrowPrimitiveType>(
    rows: usize,
    data_type: &DataType,
    mut value: impl FnMut(usize) -> Option<T::Native>,
) -> ArrayRef {
    let mut nulls = Nulls::new(rows);
    let values = (0..rows).map(|row| value(row).unwrap_or_else(|| nulls.mark(row)));
    let values = values.collect::<Vec<_>>().into();
    Arc::new(PrimitiveArray::<T>::new(values, nulls.finish()).with_data_type(data_type.clone()))
}

pub(crate) fn build_boolean(rows: usize, mut value: impl FnMut(usize) -> Option<bool>) -> ArrayRef {
    let mut nulls = Nulls::new(rows);
    let values =
        BooleanBuffer::collect_bool(rows, |row| value(row).unwrap_or_else(|| nulls.mark(row)));
    Arc::new(BooleanArray::new(values, nulls.finish()))
}

pub(crate) fn build_text(
    rows: usize,
    mut write: impl FnMut(usize, &mut String) -> Option<()>,
) -> ArrayRef {
    let (mut writer, mut nulls) = (TextWriter::new(rows), Nulls::new(rows));
    let mut buffer = String::new();
    for row in 0..rows {
        buffer.clear();
        match write(row, &mut buffer) {
            Some(()) => writer.push(&buffer),
            None => nulls.mark(row),
        }
        writer.end_row();
    }
    writer.finish(nulls.finish())
}
